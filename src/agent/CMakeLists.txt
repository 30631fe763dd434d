sandbar_library(agent sandbar_net)
