#!/usr/bin/env bash
# Unpacks Debian's Chromium, and the libraries of it that this machine lacks, into a directory. It needs no root.
# DIR/chromium then runs it.
set -euo pipefail

dir=$1
rm -rf "$dir"
mkdir -p "$dir"/apt/{lists,archives}/partial "$dir/root"
apt=(apt-get -qq -o Debug::NoLocking=true -o "APT::Sandbox::User=$(id -un)"
	-o "Dir::State::Lists=$dir/apt/lists" -o "Dir::Cache=$dir/apt" -o "Dir::Cache::Archives=$dir/apt/archives")
"${apt[@]}" update
"${apt[@]}" install --yes --download-only --reinstall --no-install-recommends chromium chromium-common fonts-dejavu-core
for package in "$dir"/apt/archives/*.deb; do
	dpkg-deb --extract "$package" "$dir/root"
done
rm -r "$dir/apt"

root=$dir/root
libraries=$(find "$root" -name '*.so*' -printf '%h\n' | sort -u | paste -sd:)
cat >"$dir/fonts.conf" <<END
<fontconfig><dir>$root/usr/share/fonts</dir><cachedir>$dir/font-cache</cachedir></fontconfig>
END
cat >"$dir/chromium" <<END
#!/bin/sh
LD_LIBRARY_PATH="$libraries" FONTCONFIG_FILE="$dir/fonts.conf" exec "$root/usr/lib/chromium/chromium" "\$@"
END
chmod +x "$dir/chromium"
