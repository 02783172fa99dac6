# shellcheck shell=bash disable=SC2034 # source.sh and build.sh use these
# The one release of StarPU that we build, and the two archives that hold it. docs/starpu.md tells
# how to move to another.

readonly pinned_version=1.4.10

readonly release_url=https://files.inria.fr/starpu/starpu-$pinned_version/starpu-$pinned_version.tar.gz
readonly release_sha256=8f35f59c337ba109e5ef5fb4f6331b4845d524921e184fcc89f2ecac60faaf03

# Debian repacks the release without the files whose licences it does not accept, so its archive has
# another checksum. The path is relative to any Debian mirror.
readonly debian_path=pool/main/s/starpu/starpu_$pinned_version+dfsg.orig.tar.gz
readonly debian_sha256=6b3bb9ec0d79f937882148b2da09ae6cb0ad4d1e83a104be45723dd70eba99c3
