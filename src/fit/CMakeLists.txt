target_sources(gpuem_core PRIVATE
  acceleration.cpp climb.cpp diagnosis.cpp fit.cpp flags.cpp floors.cpp frame.cpp moves.cpp
  plain.cpp plan.cpp race.cpp search.cpp starts.cpp stopping.cpp workers.cpp)
