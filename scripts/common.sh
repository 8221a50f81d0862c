# shellcheck shell=bash
# Sourced by the other scripts: the Debian 12 packages that they need, and the steps that they share.

set -euo pipefail

root=$(dirname "$(dirname "$(realpath "${BASH_SOURCE[0]}")")")

# shellcheck disable=SC2034  # The lists are for the scripts that source this file.
{
  build_packages=(
    g++ cmake ninja-build ccache pkg-config libcaf-dev libdnnl-dev libhwy-dev libfmt-dev libprotobuf-dev
    protobuf-compiler libdlpack-dev zlib1g-dev libboost1.81-dev libboost-program-options1.81-dev
    libboost-json1.81-dev libxxhash-dev libjpeg62-turbo-dev libpng-dev
    libpcre2-dev libssl-dev
  )
  test_packages=(libboost-context1.81-dev doctest-dev bible-kjv)
  test_packages+=(libonnx-dev libonnx-testdata iproute2 openmpi-bin)
  bench_packages=(libtbb-dev libgloo-dev pigz bible-kjv)
  data_packages=(dataset-fashion-mnist)
  clang_packages=(clang-19 libomp-19-dev)
  fuzz_packages=(libclang-rt-19-dev llvm-19)
  python_packages=(python3 python3-venv ca-certificates)
  report_packages=(chromium)
  lint_packages=(
    clang-19 clang-format-19 clang-tidy-19 clang-tools-19 libclang-19-dev llvm-19-dev libomp-19-dev libtbb-dev
    libgloo-dev shellcheck
  )
}

say() { printf 'weir: %s\n' "$*" >&2; }

die() {
  say "$@"
  exit 1
}

wrong_usage() {
  say "$@"
  exit 2
}

# Prints the comment at the top of the calling script.
print_help() { sed -n '2,/^$/s/^# \?//p' "$0"; }

has_command() { command -v "$1" >/dev/null; }

is_installed() { dpkg-query --show --showformat='${db:Status-Status}\n' "$1" 2>/dev/null | grep -qx installed; }

# Installs those of the named packages that are missing. Prints to standard error only.
install_packages() {
  if ! has_command dpkg-query || ! has_command apt-get; then
    say "this system has no apt, so nothing is installed; going on as if it had its own form of: $*"
    return
  fi
  local package missing=() as_root=()
  for package; do is_installed "$package" || missing+=("$package"); done
  ((${#missing[@]} > 0)) || return 0

  local by_hand="as root, run: apt-get update && apt-get install --no-install-recommends ${missing[*]}"
  if ((EUID != 0)); then
    has_command sudo || die "packages are missing and there is no sudo; $by_hand"
    as_root=(sudo)
  fi
  say "installing with ${as_root[*]:+sudo }apt-get: ${missing[*]}"
  local apt_get=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -q -o DPkg::Lock::Timeout=300)
  # One broken source fails the update, although the others may have all that is needed.
  "${apt_get[@]}" update >&2 </dev/null || say "apt-get update failed; trying the package lists as they are"
  "${apt_get[@]}" install --yes --no-install-recommends "${missing[@]}" >&2 </dev/null ||
    die "could not install the packages, which are named as in Debian 12; $by_hand"
}

# install_venv FOLDER PINS [PYTHON] makes a virtual environment with the pinned packages, unless it has them already.
install_venv() {
  local venv=$1 pins=$2 python=${3:-python3}
  cmp --silent "$pins" "$venv/installed.txt" && return
  say "installing into $venv: $(xargs <"$pins")"
  "$python" -m venv --clear "$venv"
  "$venv/bin/python" -m pip install --quiet --disable-pip-version-check --requirement "$pins"
  cp "$pins" "$venv/installed.txt"
}

# install_from_conda_forge FOLDER PACKAGE makes an environment with the package. Prints to standard error only.
install_from_conda_forge() {
  local client
  client=$(type -P micromamba mamba conda | head -n 1) || true
  [[ -n $client ]] || die "installing $2 needs micromamba, mamba or conda"
  "$client" create --yes --prefix "$1" --override-channels --channel conda-forge "$2" >&2
}

# build_preset PRESET [TARGET...] configures build/PRESET and builds the targets, or everything.
build_preset() (
  local preset=$1 options=(-DWEIR_WERROR=OFF)
  shift
  [[ -z ${CI:-} ]] || options=(-DWEIR_WERROR=ON)
  # A program can be built without the tests' packages.
  if (($# > 0)) && ! is_installed doctest-dev; then options+=(-DWEIR_BUILD_TESTS=OFF); fi
  cd "$root"
  say "building in $root/build/$preset"
  cmake --preset "$preset" "${options[@]}" >/dev/null # Warnings and errors go to standard error.
  cmake --build --preset "$preset" --target "${@:-all}"
)

# test_preset PRESET [CTEST_ARGUMENT...] builds everything and runs the tests.
test_preset() (
  local preset=$1
  shift
  build_preset "$preset"
  cd "$root"
  ctest --preset "$preset" --output-on-failure --parallel "${CTEST_PARALLEL_LEVEL:-$(nproc)}" "$@"
)
