add_library(test_support STATIC array.c checks.c classifier.c configuration.c reference.c suite.c)
target_link_libraries(test_support PUBLIC tilegrad_settings PkgConfig::CMOCKA)
