sandbar_library(net sandbar_base Boost::url)
