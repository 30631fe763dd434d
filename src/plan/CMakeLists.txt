sandbar_library(plan sandbar_objects)
