core_group(scopes test_scopes.c)
