# shellcheck shell=bash disable=SC2154  # common.sh sets `root` and the lists of packages.
# The steps of check-all that build, package and use weir as other people would.

# Prints the path of a new, empty folder in build/.
scratch_folder() {
  rm -rf "$root/build/$1"
  mkdir -p "$root/build/$1"
  echo "$root/build/$1"
}

# use_prefix PREFIX FOLDER [CMAKE_ARGUMENT...] builds a user's project in FOLDER, by find_package and by pkg-config, and
# runs it.
use_prefix() {
  cmake -S "$root/tests/install/outside" -B "$2" -G Ninja -DCMAKE_PREFIX_PATH="$1" "${@:3}"
  cmake --build "$2"
  ctest --test-dir "$2" --output-on-failure --no-tests=error
}

# The loader's log shows the plug-in even where there is no GPU. Without a plug-in, the error says where it should be.
expect_plugin_beside_library() {
  local prefix=$1 said expected="there is no CUDA plug-in at"
  [[ -z $(find "$prefix" -name libweir_cuda.so) ]] || expected="calling init:"
  said=$(LD_DEBUG=files "$prefix/bin/weir-mlp" --device cuda --stages 1 --synthetic --steps 1 2>&1) || true
  grep -F "$expected $prefix/" <<<"$said" | grep -F /libweir_cuda.so >/dev/null ||
    die "the CUDA plug-in was not looked for in $prefix"
}

check_moved_prefix() {
  local build=$1 scratch program
  scratch=$(scratch_folder install-check)
  cmake --install "$build" --prefix "$scratch/installed" >/dev/null
  mv "$scratch/installed" "$scratch/moved"

  [[ -s $scratch/moved/share/doc/weir/LICENSE ]] || die "the licence was not installed"
  if grep -rIlF "$root/" "$scratch/moved"; then die "these installed files name a path of the checkout"; fi
  for program in "$scratch"/moved/bin/*; do
    [[ $(ldd "$program") == *"=> $scratch/moved/"*libweir* ]] || die "$program does not find the moved library"
  done
  "$scratch/moved/bin/weir-custom-operator" # It must find its library of operators there too.
  expect_plugin_beside_library "$scratch/moved"
  use_prefix "$scratch/moved" "$scratch/outside" -DEACH_HEADER_ALONE=ON
}

step_install() {
  build_preset release
  check_moved_prefix "$root/build/release"
}

# new_debian FOLDER makes a Debian 12 that has only apt, from the mirror and with the proxies that this machine uses.
new_debian() {
  local system=$1 cache=$root/build/debootstrap-cache mirror
  ((EUID == 0)) || die "a chroot needs root"
  install_packages debootstrap
  # shellcheck disable=SC2016  # apt fills this in.
  mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Codename: bookworm' | sed -n 1p)
  [[ -n $mirror ]] || die "apt knows no mirror of Debian 12; run apt-get update"
  mkdir -p "$cache"
  say "installing Debian 12 in $system"
  debootstrap --variant=minbase --include=sudo --cache-dir="$cache" bookworm "$system" "$mirror" >"$system.log" ||
    die "debootstrap failed; see $system.log"
  cp /etc/hosts "$system/etc/hosts"
  apt-config dump Acquire::http::Proxy Acquire::https::Proxy >"$system/etc/apt/apt.conf.d/proxy"
}

# in_debian FOLDER SCRIPT runs a script in that system, which shares this one's compiler cache. The mounts are private
# to the script, so removing the folder afterwards is safe.
in_debian() {
  local cache
  cache=$(ccache --get-config cache_dir)
  mkdir -p "$cache" "$1/ccache"
  # shellcheck disable=SC2016  # The inner shell expands these.
  unshare --mount bash -ec 'mount --rbind /proc "$1/proc"; mount --rbind /sys "$1/sys"; mount --rbind /dev "$1/dev"
    mount --bind "$2" "$1/ccache"; exec chroot "$1" "${@:3}"' - "$1" "$cache" \
    env -i HOME=/root PATH=/usr/local/bin:/usr/sbin:/usr/bin DEBIAN_FRONTEND=noninteractive CCACHE_DIR=/ccache \
    CI="${CI:-}" ${http_proxy:+"http_proxy=$http_proxy"} bash -euo pipefail -c "$2"
}

check_packages() {
  local build=$1 scratch package
  install_packages dpkg-dev file
  scratch=$(scratch_folder deb-check)
  cpack --config "$build/CPackConfig.cmake" -B "$scratch"
  for package in "$scratch"/weir_*.deb "$scratch"/weir-examples_*.deb; do
    if dpkg-deb --field "$package" Depends | grep -iE 'cuda|cublas|cudnn|nccl|nvidia'; then die "$package needs CUDA"; fi
  done
  for package in "$scratch"/*.deb; do dpkg-deb --extract "$package" "$scratch/unpacked"; done
  expect_plugin_beside_library "$scratch/unpacked/usr"
  use_prefix "$scratch/unpacked/usr" "$scratch/outside"

  # Only a bare system shows a missing dependency.
  new_debian "$scratch/debian"
  cp "$scratch"/weir_*.deb "$scratch"/weir-examples_*.deb "$scratch"/outside/with_* "$scratch/debian/root"
  in_debian "$scratch/debian" 'cd /root && apt-get -qq update
    apt-get -qq install --no-install-recommends ./weir_*.deb >/dev/null
    weir --version; ./with_find_package; ./with_pkg_config
    apt-get -qq install --no-install-recommends ./weir-examples_*.deb >/dev/null
    weir-mlp --synthetic --steps 2; weir-custom-operator; weir-gpt --help >/dev/null'
  rm -rf "$scratch/debian"
}

step_deb() {
  build_preset release
  check_packages "$root/build/release"
}

# Unoptimized, and by Clang without CUDA, which no other step tries.
step_fetch_content() {
  local scratch
  install_packages git "${clang_packages[@]}"
  scratch=$(scratch_folder fetch-check)
  cmake -S "$root/tests/install/parent" -B "$scratch" -G Ninja -DCMAKE_UNITY_BUILD=ON -DWEIR_WERROR=ON \
    -DCMAKE_CXX_COMPILER=clang++-19 -DCMAKE_CXX_COMPILER_LAUNCHER=ccache \
    -DFETCH_FROM="file://$root" -DFETCH_COMMIT="$(git -C "$root" rev-parse HEAD)"
  cmake --build "$scratch"
  ctest --test-dir "$scratch" --output-on-failure --no-tests=error
  cmake --install "$scratch" --prefix "$scratch/installed"
  [[ $(<"$scratch/install_manifest.txt") == "$scratch/installed/bin/program" ]] || die "weir adds to what its parent installs"
}

# This step and the next get most of their objects from the release build, through ccache.
step_no_cuda() { test_preset no-cuda -L '^(api|gpu_loading)$'; }

step_onednn3() {
  local prefix=$root/build/onednn3-prefix
  [[ -f $prefix/lib/libdnnl.so.3 ]] || install_from_conda_forge "$prefix" 'onednn=3.*=omp*'
  build_preset onednn3 kernels_tests graph_tests
  ldd "$root/build/onednn3/lib/libweir.so" | grep -F "$prefix/lib/libdnnl.so.3" || die "weir did not link oneDNN 3"
  (cd "$root" && ctest --preset onednn3 --parallel "$(nproc)" -L '^(kernels|graph)$')
}

# readme_blocks LANGUAGE prints the README's blocks of code in that language.
readme_blocks() { awk -v first="\`\`\`$1" '/^```/ { inside = $0 == first; next } inside' "$root/README.md"; }

# The checkout has the same path in the chroot, so that ccache recognizes its files.
step_readme() {
  local system
  system=$(scratch_folder readme-check)/debian
  new_debian "$system"
  mkdir -p "$system$root"
  git -C "$root" archive HEAD | tar --extract --directory "$system$root"
  readme_blocks cpp >"$system$root/xor.cpp"
  in_debian "$system" "cd ${root@Q}
    $(readme_blocks sh)"
  rm -rf "$system"
}
