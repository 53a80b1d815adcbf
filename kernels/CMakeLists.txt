tessar_add_library(. HEADERS_ONLY)
