sandbar_library(base Boost::json Threads::Threads)
set_source_files_properties(fmt_library.cc PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
