# From the repository's root:
#   docker build -f deploy/Dockerfile -t hepafed .
#   docker build -f deploy/Dockerfile --build-arg TORCH=cuda -t hepafed:cuda .
ARG TORCH=cpu

FROM python:3.11-slim-bookworm AS base
ENV PATH=/opt/hepafed/bin:$PATH PIP_NO_CACHE_DIR=1
RUN python -m venv /opt/hepafed
COPY constraints.txt /constraints.txt

# That index has few other packages, so torch's dependencies come with hepafed's.
FROM base AS cpu
RUN pip install --constraint /constraints.txt --no-deps \
    --index-url https://download.pytorch.org/whl/cpu torch

# PyPI's wheel brings the CUDA libraries with it. The host supplies only the driver.
FROM base AS cuda
RUN pip install --constraint /constraints.txt torch

FROM ${TORCH} AS build
COPY . /source
RUN pip install --constraint /constraints.txt /source

FROM python:3.11-slim-bookworm
COPY --from=build /opt/hepafed /opt/hepafed
RUN useradd --uid 10001 --user-group --home-dir /var/lib/hepafed hepafed \
    && install -d -o hepafed -g hepafed -m 700 /var/lib/hepafed
ENV PATH=/opt/hepafed/bin:$PATH MPLCONFIGDIR=/tmp/matplotlib PYTHONUNBUFFERED=1
USER 10001:10001
WORKDIR /var/lib/hepafed
VOLUME /var/lib/hepafed
ENTRYPOINT ["hepafed"]
CMD ["--help"]
