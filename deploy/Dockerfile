# From the repository's root:
#   docker build -f deploy/Dockerfile --target cpu -t boneage .
#   docker build -f deploy/Dockerfile --target cuda -t boneage-cuda .
# torch's wheels bring the CUDA libraries; the host needs NVIDIA's driver and container toolkit.
FROM python:3.14-trixie AS compiler
# highdicom needs it, and it has no wheel for this Python.
RUN pip wheel --no-deps --wheel-dir /wheels pyjpegls

FROM python:3.14-slim-trixie AS base
RUN useradd --uid 10001 --create-home boneage \
    && install -d -o boneage -g boneage -m 700 /var/lib/boneage
COPY pyproject.toml README.md LICENSE NOTICE /opt/boneage/
COPY src /opt/boneage/src
COPY --from=compiler /wheels /wheels
RUN pip install --no-cache-dir /wheels/*.whl /opt/boneage
ENV BONEAGE_DATA_DIR=/var/lib/boneage
VOLUME /var/lib/boneage
EXPOSE 11112
ENTRYPOINT ["boneage"]

FROM base AS cuda
RUN pip install --no-cache-dir '/opt/boneage[torch]'
ENV BONEAGE_DEVICE=cuda
USER boneage
CMD ["worker"]

FROM base AS cpu
USER boneage
CMD ["serve"]
