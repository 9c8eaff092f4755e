target_sources(gpuem_core PRIVATE
  acceleration.cpp climb.cpp covariances.cpp diagnosis.cpp fit.cpp flags.cpp floors.cpp frame.cpp
  labelling.cpp moves.cpp plain.cpp plan.cpp race.cpp search.cpp starts.cpp stopping.cpp survey.cpp)
