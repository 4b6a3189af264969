---
# One file a library, named after its module. docs/modulefiles.md describes the keys.
title: cuDNN
description: NVIDIA's library of deep neural network primitives

library: libcudnn.so
# libcudnn opens each of these only when it is first needed, so a missing one would show in the middle of a job.
parts:
  - cudnn_graph
  - cudnn_ops
  - cudnn_cnn
  - cudnn_adv
  - cudnn_ops_infer
  - cudnn_ops_train
  - cudnn_cnn_infer
  - cudnn_cnn_train
  - cudnn_adv_infer
  - cudnn_adv_train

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
