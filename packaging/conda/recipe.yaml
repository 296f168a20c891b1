package:
  name: mpiq
  version: 0.2.0

source:
  path: ../..

build:
  number: 0
  script: make install PREFIX="$PREFIX" built="target/$CARGO_BUILD_TARGET/release"

requirements:
  build:
    - ${{ compiler("c") }}
    - ${{ compiler("rust") }}
    - ${{ stdlib("c") }}
    - make

tests:
  - script:
      - mpiq demo
      - mpiq path dll

about:
  summary: Explains hung MPI jobs
  license: MIT
  license_file: LICENSE
