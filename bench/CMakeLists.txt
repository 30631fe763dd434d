add_executable(kernel-floor EXCLUDE_FROM_ALL kernel_floor.cc)
# Static, so that it has as few pages as possible to copy and to drop.
target_link_options(kernel-floor PRIVATE -static)
