# Sourced by the scripts beside it, from the top of the checkout. Installs what a build needs.

export CMAKE_GENERATOR=Ninja
export PATH=$PATH:/usr/local/cuda/bin
tools=$PWD/.tools

# from_debian PACKAGE...: installs those that are missing.
from_debian() {
  if ! command -v apt-get >/dev/null; then
    echo "There is no apt-get here. If the build fails, install your system's versions of: $*" >&2
    return
  fi
  local package missing=() as_root=()
  for package; do
    [[ $(dpkg-query -W -f '${Status}' "$package" 2>/dev/null) == *' installed' ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || as_root=(sudo)
  echo "Installing with apt-get: ${missing[*]}"
  if ! { "${as_root[@]}" apt-get update -qq &&
    "${as_root[@]}" apt-get install -qq --no-install-recommends "${missing[@]}"; }; then
    echo "As root, run this and then try again: apt-get install ${missing[*]}" >&2
    exit 1
  fi
}

# from_conda NAME PACKAGE...: makes the environment .tools/NAME, unless it has just these packages.
from_conda() {
  local prefix=$tools/$1 conda
  shift
  [[ $(cat "$prefix/packages.txt" 2>/dev/null) != "$*" ]] || return 0
  if ! conda=$(command -v micromamba || command -v mamba || command -v conda); then
    echo "The tests need these from conda-forge: $*" >&2
    echo "Put micromamba, mamba or conda on the PATH and try again. See" \
      "https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html" >&2
    exit 1
  fi
  echo "Installing in $prefix: $*"
  rm -rf "$prefix"
  "$conda" create --yes --prefix "$prefix" --override-channels --channel conda-forge "$@"
  echo "$*" >"$prefix/packages.txt"
}

from_debian g++ cmake ninja-build libeigen3-dev libhwy-dev librandom123-dev nlohmann-json3-dev

if command -v nvidia-smi >/dev/null && ! command -v nvcc >/dev/null; then
  echo "To use the GPU, install the CUDA Toolkit, put nvcc on the PATH and delete build/." >&2
fi
