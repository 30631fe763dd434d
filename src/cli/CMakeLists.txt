find_package(CLI11 CONFIG REQUIRED)
sandbar_library(cli sandbar_manager sandbar_gateway sandbar_node sandbar_mounter)

add_executable(sandbar main.cc)
target_link_libraries(sandbar PRIVATE sandbar_cli sandbar_launcher CLI11::CLI11)
# It only reads the command line, and CLI11 takes a minute to optimise.
target_compile_options(sandbar PRIVATE -O0)
set_source_files_properties(command.cc PROPERTIES
                            COMPILE_DEFINITIONS SANDBAR_VERSION="${PROJECT_VERSION}")
