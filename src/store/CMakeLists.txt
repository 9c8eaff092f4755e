find_package(nlohmann_json 3.10 REQUIRED)

target_sources(gpuem_core PRIVATE files.cpp model_file.cpp record.cpp)
target_link_libraries(gpuem_core PRIVATE nlohmann_json::nlohmann_json)
