# What .ci/run and scripts/wheels install on Debian for x86-64. They source this from the top folder.
# shellcheck shell=bash

tools=${XDG_CACHE_HOME:-$HOME/.cache}/cinn-jit-ci
target=${CARGO_TARGET_DIR:-$PWD/target}
export PIP_ROOT_USER_ACTION=ignore PIP_DISABLE_PIP_VERSION_CHECK=1

# The lanes of .ci/run share what they install. This holds for the rest of the subshell that calls it.
wait_for_other_installs() {
  mkdir -p "$tools"
  exec 9>"$tools/.lock"
  flock 9
}

debian_packages() (
  local missing=() root=()
  wait_for_other_installs
  for package in "$@"; do
    dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || root=(sudo)
  "${root[@]}" apt-get update -qq
  "${root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}"
)

# Installs conda-forge's packages into $tools/$1, unless they are there.
conda_packages() (
  local folder=$tools/$1
  shift
  wait_for_other_installs
  [[ ! -e $folder/.ready ]] || return 0
  rm -rf "$folder"
  micromamba create -q -y -p "$folder" -c conda-forge "$@"
  touch "$folder/.ready"
)

# Installs $tools/python-$1, where $1 is a version such as 3.12 or 3.14t.
use_python() {
  local package=python=$1
  [[ $1 != *t ]] || package=python-freethreading=${1%t}
  conda_packages "python-$1" "$package" pip
}

# A Rust that builds the standard library from source with `-Zbuild-std`, and so needs no `rustup target add`.
use_cross_rust() {
  local version=1.95.0
  conda_packages "rust-$version" "rust=$version" "rust-src=$version"
  export PATH=$tools/rust-$version/bin:$PATH RUSTC_BOOTSTRAP=1 CARGO_TARGET_DIR=$target/cross
}

# maturin and cargo-zigbuild, and Zig, with which they link for an old glibc and for macOS.
use_builders() {
  (
    wait_for_other_installs
    "$tools/builders/bin/python" -m pip --version &>/dev/null || python3 -m venv --clear "$tools/builders"
    "$tools/builders/bin/python" -m pip install -q -r .ci/builders.txt
  )
  export PATH=$tools/builders/bin:$PATH
}

use_qemu_for_aarch64() {
  debian_packages qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross
  export QEMU_LD_PREFIX=/usr/aarch64-linux-gnu
}

use_wine() {
  debian_packages wine wine64 gcc-mingw-w64-x86-64-win32
  # Wine 8 lacks functions of the C library that NumPy calls, so Python's own copy comes first, and its WMI crashes
  # `platform.uname`. Without the debugger, a crash ends the process.
  export WINEPREFIX=$tools/wine WINEDEBUG=-all WINEDLLOVERRIDES='ucrtbase=n,b;wbemprox,winedbg.exe=d'
  [[ ! -e $WINEPREFIX/.ready ]] || return 0
  wine winecfg -v win10
  x86_64-w64-mingw32-gcc -shared .ci/bcryptprimitives.c -o "$WINEPREFIX/drive_c/windows/system32/bcryptprimitives.dll"
  touch "$WINEPREFIX/.ready"
}

# Under Wine, Python needs its standard streams to be open, and to be no files.
windows_python() {
  conda_packages python-windows --platform win-64 python=3.12
  : | wine "$tools/python-windows/python.exe" "$@" 2>&1 | cat
}

# Installs packages for Python 3.12 on the platform $1, into the folder $2.
foreign_packages() {
  rm -rf "$2"
  use_python 3.12
  "$tools/python-3.12/bin/python" -m pip install -q --no-compile --only-binary :all: --platform "$1" --target "$2" "${@:3}"
}
