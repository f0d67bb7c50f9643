cmake_minimum_required(VERSION 3.26...4.1)
project(acme LANGUAGES CXX)

find_package(anytile CONFIG REQUIRED)

add_library(acme_driver SHARED src/driver.cpp)
target_link_libraries(acme_driver PRIVATE anytile::headers)
install(TARGETS acme_driver LIBRARY DESTINATION anytile_acme)
