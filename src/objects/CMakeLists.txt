sandbar_library(objects sandbar_base OpenSSL::Crypto)
