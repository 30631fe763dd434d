sandbar_library(net sandbar_base)
