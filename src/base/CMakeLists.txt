sandbar_library(base Boost::json Threads::Threads)
set_source_files_properties(fmt_library.cc PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
# Two set macros for a header, and the static agent must be able to go without metrics.
set_source_files_properties(digest.cc fmt_library.cc metrics.cc
                            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
