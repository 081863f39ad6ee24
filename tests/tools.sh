# Sourced by the scripts that need tools besides Rust. Tools are installed once, outside the checkout.

tools=${SUREHOOK_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/surehook/tools}

# Python compiles what it imports once, and keeps that out of the checkout.
export PYTHONPYCACHEPREFIX=$tools/pycache
unset PYTHONDONTWRITEBYTECODE

# python_tools NAME PACKAGE...: makes the virtual environment $tools/NAME hold those packages.
python_tools() {
  local venv=$tools/$1
  shift
  if [ "$(cat "$venv/packages" 2>/dev/null)" != "$*" ]; then
    python3 -m venv --clear "$venv"
    "$venv/bin/pip" install --quiet --no-compile "$@"
    echo "$*" >"$venv/packages"
  fi
}

# conda_tools NAME PACKAGE...: the same with programs from conda-forge.
conda_tools() {
  local prefix=$tools/$1
  shift
  if [ "$(cat "$prefix/packages" 2>/dev/null)" != "$*" ]; then
    command -v micromamba >/dev/null || { echo "error: install micromamba, which fetches $*" >&2 && return 1; }
    rm -rf "$prefix"
    micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge "$@"
    echo "$*" >"$prefix/packages"
  fi
}

# No AWS tool or SDK that a test runs can find a real account.
no_real_aws() {
  unset AWS_PROFILE AWS_DEFAULT_PROFILE AWS_SESSION_TOKEN "${!AWS_ENDPOINT_URL_@}"
  export AWS_ACCESS_KEY_ID=test AWS_SECRET_ACCESS_KEY=test AWS_REGION=us-east-1 AWS_DEFAULT_REGION=us-east-1
  export AWS_CONFIG_FILE=/dev/null AWS_SHARED_CREDENTIALS_FILE=/dev/null
  export AWS_ENDPOINT_URL=http://127.0.0.1:9 AWS_EC2_METADATA_DISABLED=true SAM_CLI_TELEMETRY=0
}
