# A worker image for Dataflow and Flink, with torch for the CPU.
# The Python and Beam versions must be those of the machine that submits the job.
FROM apache/beam_python3.14_sdk:2.79.0

ARG TORCH_INDEX
RUN test -n "$TORCH_INDEX" || { echo "Set TORCH_INDEX to PyTorch's CPU wheel index; see docs/scale.md" >&2; exit 1; }
RUN pip install --no-cache-dir --index-url "$TORCH_INDEX" torch torchvision

COPY pyproject.toml setup.py README.md /src/
COPY pickglass /src/pickglass
RUN pip install --no-cache-dir "/src[s3,gcs]"

ENV OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
