sandbar_library(node sandbar_store)
