find_package(SQLite3 REQUIRED)
sandbar_library(store sandbar_objects sandbar_tls SQLite::SQLite3)
