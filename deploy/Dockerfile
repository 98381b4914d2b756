# One image for every service. None of them needs torch.
ARG PYTHON_IMAGE=python:3.11.16-slim-bookworm

FROM ${PYTHON_IMAGE} AS build
WORKDIR /src

# Dependencies get a layer of their own, so that a change to the code does not download them again.
COPY pyproject.toml constraints.txt ./
RUN python -m venv /opt/venv \
 && python -c "import tomllib; print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['dependencies'], sep='\n')" > requirements.txt \
 && /opt/venv/bin/pip install --no-cache-dir -c constraints.txt -r requirements.txt

COPY README.md ./
COPY shared shared
COPY services services
RUN /opt/venv/bin/pip install --no-cache-dir --no-deps .

FROM ${PYTHON_IMAGE}
# A new volume takes its owner from the folder that it is mounted on. The home folder holds numba's cache.
RUN useradd --uid 10001 --create-home neuroslot \
 && install -d -o neuroslot -g neuroslot /data /secrets/redis /secrets/grafana
COPY --from=build /opt/venv /opt/venv
COPY --chown=10001 deploy/make_secrets.py deploy/smoke.py /opt/deploy/
ENV PATH=/opt/venv/bin:$PATH PYTHONUNBUFFERED=1
USER 10001
WORKDIR /data
CMD ["neuroslot", "--help"]
