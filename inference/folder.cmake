# The assembler reads the model's file, unseen by build tools and compiler caches. Its hash among the flags tells them
# when it has changed.
set(ready_model ${CMAKE_CURRENT_LIST_DIR}/ready_model.safetensors)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${ready_model})
file(MD5 ${ready_model} ready_model_hash)
set_source_files_properties(inference/ready_model.cpp PROPERTIES COMPILE_DEFINITIONS
                            "FOVEA_READY_MODEL=\"${ready_model}\";FOVEA_READY_MODEL_HASH=${ready_model_hash}")
