name: 
channels:
  - http://127.0.0.1:8765/conda-forge
dependencies:
  - libtorch=2.8.0=cuda128_h1_0
  - pytorch=2.8.0=cuda128_h2_0

prefix: "./env"
