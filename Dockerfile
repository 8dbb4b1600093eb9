# Two images. `runner` executes student code, and holds no oracle, rubric or seed. `tool` is the
# whole grader, for a host that has only a container engine. See docs/sandbox.md.
ARG BASE_IMAGE=docker.io/library/python:3.14-slim

FROM ${BASE_IMAGE} AS libraries
ARG PACKAGES=""
COPY constraints.txt /opt/constraints.txt
RUN python3 -m venv /opt/venv \
    && /opt/venv/bin/pip install --no-cache-dir --constraint /opt/constraints.txt \
        ipykernel matplotlib nbclient nbformat numpy pypdfium2 scipy tqdm ${PACKAGES}
ENV PATH=/opt/venv/bin:/usr/local/bin:/usr/bin:/bin LANG=C.UTF-8

FROM libraries AS runner
COPY grader/__init__.py /opt/runner/grader/
COPY grader/common /opt/runner/grader/common
COPY grader/execution /opt/runner/grader/execution
COPY grader/sandbox /opt/runner/grader/sandbox
COPY grader/values /opt/runner/grader/values
RUN chmod -R a+rX /opt/runner \
    && python -m compileall -q /opt/runner \
    && MPLCONFIGDIR=/opt/fonts python -c "import matplotlib.pyplot"
ENV PYTHONPATH=/opt/runner
USER 10001:10001
ENTRYPOINT ["python", "-m", "grader.sandbox.linux.container_init"]

# The judge is root here, so that the `restricted` back end can give student code its own user.
FROM libraries AS tool
COPY . /opt/source
RUN pip install --no-cache-dir --constraint /opt/constraints.txt /opt/source \
    && rm -r /opt/source \
    && chmod go= /opt/venv/lib/python*/site-packages/grader/bundled \
    && chmod o-w /tmp /var/tmp \
    && MPLCONFIGDIR=/root/.cache/grader/matplotlib python -c "import matplotlib.pyplot"
WORKDIR /course
ENTRYPOINT ["grader"]
