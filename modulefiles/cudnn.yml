---
# Each library has one file, named after its module. docs/module-catalogue.md describes the keys.
title: cuDNN
description: NVIDIA's library of deep neural network primitives
caution: Do not load it for a framework that brings its own cuDNN, as pip's PyTorch, JAX and TensorFlow do.
conflicts: [cuDNN] # EasyBuild's name

library: libcudnn.so
own_libraries: libcudnn*
# libcudnn opens each of these only when it is first needed, so a job would fail late if one were missing.
parts_since:
  "8": [cudnn_ops_infer, cudnn_ops_train, cudnn_cnn_infer, cudnn_cnn_train, cudnn_adv_infer, cudnn_adv_train]
  "9":
    - cudnn_graph
    - cudnn_ops
    - cudnn_cnn
    - cudnn_adv
    - cudnn_engines_precompiled
    - cudnn_engines_runtime_compiled
    - cudnn_heuristic
  "9.21": [cudnn_engines_tensor_ir]
  "9.22": [cudnn_ext]
# Each compares the releases of some parts, and needs no GPU.
self_tests:
  - cudnnGraphVersionCheck
  - cudnnOpsVersionCheck
  - cudnnCnnVersionCheck
  - cudnnAdvVersionCheck
  - cudnnOpsInferVersionCheck
  - cudnnOpsTrainVersionCheck
  - cudnnCnnInferVersionCheck
  - cudnnCnnTrainVersionCheck
  - cudnnAdvInferVersionCheck
  - cudnnAdvTrainVersionCheck
cuda_function: cudnnGetCudartVersion
lib_folders: [lib, lib64, lib/*-linux-gnu]

main_header: cudnn.h
headers: [cudnn_version.h, cudnn_version_v*.h, cudnn.h]
version_macros: [CUDNN_MAJOR, CUDNN_MINOR, CUDNN_PATCHLEVEL]
version_function: cudnnGetVersion
version_weights:
  - [10000, 100, 1] # from 9.0
  - [1000, 100, 1]

set:
  CUDNN_VERSION: "@version@"
  CUDNN_PATH: "@root@" # Transformer Engine's and cudnn-frontend's builds
  CUDNN_HOME: "@root@" # Transformer Engine at run time
  CUDNN_ROOT: "@root@" # PyTorch's build
  CUDNN_ROOT_DIR: "@root@"
  CUDNN_INCLUDE_DIR: "@include@"
  CUDNN_INCLUDE_PATH: "@include@"
  CUDNN_LIBRARY: "@lib@" # a folder, although PyTorch's help says a file
  CUDNN_LIBRARY_DIR: "@lib@"
  CUDNN_LIBRARY_PATH: "@lib@"
  CUDNN_LIB_DIR: "@lib@"
prepend:
  LD_LIBRARY_PATH: "@lib@"
  LIBRARY_PATH: "@lib@"
  CPATH: "@include@"
  CMAKE_PREFIX_PATH: "@root@"
