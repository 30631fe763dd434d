sandbar_library(plan sandbar_base)
