# shellcheck shell=bash disable=SC2154 # pin.sh and build.sh set the variables
# Gets StarPU's pinned source, verifies it, and patches it. This is a part of build.sh.

sha256_of() {
    sha256sum <"$1" | cut -d' ' -f1
}

is_pinned() {
    [[ -f $1 ]] && grep -qxF -e "$release_sha256" -e "$debian_sha256" <<<"$(sha256_of "$1")"
}

# The Debian mirrors that apt is configured to use, if there is an apt.
debian_mirrors() {
    command -v apt-get >/dev/null || return 0
    # shellcheck disable=SC2016 # apt expands $(REPO_URI), not the shell
    apt-get indextargets --no-release-info --format '$(REPO_URI)' 'Component: main' |
        sed -nE 's#(/debian(\.list)?)/*$#\1#p' | awk '!seen[$0]++'
}

# Both take a URL and a file. apt's own downloader knows its proxies and its kinds of URL.
download_with_apt() {
    /usr/lib/apt/apt-helper -qq -o Acquire::Retries=3 download-file "$@"
}

download_with_curl() {
    curl --fail --silent --show-error --location --retry 3 --connect-timeout 20 --output "$2" "$1"
}

# try_place DOWNLOADER URL SHA256 ARCHIVE: makes ARCHIVE only if the download has that checksum.
try_place() {
    local downloader=$1 url=$2 expected=$3 archive=$4 output found
    rm -f "$work/download"
    if ! output=$("$downloader" "$url" "$work/download" 2>&1); then
        say "could not download $url: $output"
        return 1
    fi
    found=$(sha256_of "$work/download")
    if [[ $found != "$expected" ]]; then
        say "discarded $url: its SHA-256 is $found, and should be $expected"
        return 1
    fi
    # The rename is atomic, so a build with other options never finds half a file.
    cp "$work/download" "$archive.$$" && mv "$archive.$$" "$archive" && return
    rm -f "$archive.$$"
    die "cannot write $archive"
}

# fetch_pinned ARCHIVE: leaves a verified archive there, or dies. A site's mirror is tried first,
# since it can often be reached from machines that reach nothing else.
fetch_pinned() {
    local archive=$1 mirror
    is_pinned "$archive" && return
    if [[ -e $archive ]]; then
        say "replacing $archive, which is damaged or is not StarPU $pinned_version"
        rm -f "$archive"
    fi
    for mirror in $(debian_mirrors); do
        try_place download_with_apt "$mirror/$debian_path" "$debian_sha256" "$archive" && return
    done
    try_place download_with_curl "$release_url" "$release_sha256" "$archive" && return
    die "found no source of StarPU $pinned_version; download $release_url elsewhere," \
        "and give it to CMake as -DTILEGRAD_STARPU_TARBALL=FILE"
}

# check_tarball FILE [SHA256]: a user's archive must have the checksum that the user gave, or else be
# one of the pinned two.
check_tarball() {
    local file=$1 expected=$2 found
    [[ -f $file && -r $file ]] || die "cannot read the tarball $file"
    found=$(sha256_of "$file")
    if [[ -n $expected ]]; then
        [[ $found == "${expected,,}" ]] ||
            die "the SHA-256 of $file is $found, but TILEGRAD_STARPU_SHA256 is $expected"
    elif ! is_pinned "$file"; then
        die "$file is damaged or is not StarPU $pinned_version: its SHA-256 is $found, and the release's is" \
            "$release_sha256. To build from another archive, give its checksum as -DTILEGRAD_STARPU_SHA256=SUM"
    fi
}

# unpack_and_patch ARCHIVE FOLDER
unpack_and_patch() {
    local archive=$1 folder=$2 version oldest file
    mkdir "$folder"
    tar -xf "$archive" -C "$folder" --strip-components=1 || die "cannot unpack $archive"

    # Only an archive that came with the user's own checksum can fail this.
    version=$("$folder/configure" --version | sed -n '1s/.* //p') || die "$archive is not a release of StarPU"
    oldest=$(printf '%s\n' "$pinned_version" "$version" | sort -V | sed -n 1p)
    [[ $version == 1.4.* && $oldest == "$pinned_version" ]] ||
        die "$archive holds StarPU $version, but $pinned_version or a later 1.4 is needed"

    command -v patch >/dev/null || die "the program patch is needed, and is not installed"
    for file in "${patches[@]}"; do
        # With --force, patch asks nothing, and does not take a change that is already there for one to undo.
        patch --directory "$folder" --strip 1 --fuzz 0 --force --quiet --input "$file" >&2 ||
            die "$file does not apply to StarPU $version"
    done
}
