#!/bin/sh
# Installs or updates the firmware from this folder. Run it as root. It needs no network.
# An existing config, drivers, calibration and model are kept. DESTDIR installs into an image instead.
set -eu
cd "$(dirname "$0")"
root=${DESTDIR:-}

if [ -z "$root" ]; then
  here=$(/usr/bin/python3 -c 'import platform, sys; print(platform.machine(), "python%d.%d" % sys.version_info[:2])')
  if [ "$here" != "$(cat built-for)" ]; then
    echo "install.sh: this bundle is for $(cat built-for), and this box is $here: build it again" >&2
    exit 1
  fi
  id flimcart >/dev/null 2>&1 || useradd --system --user-group --no-create-home --shell /usr/sbin/nologin flimcart
fi

# Copy beside the old version first, so that a full disk leaves that one running.
target=$root/opt/flimcart
rm -rf "$target.new"
mkdir -p "$target.new" "$target/drivers" "$root/usr/local/bin"
cp -R --preserve=timestamps bin lib "$target.new"
chmod -R a+rX,go-w "$target.new"
[ -n "$root" ] || systemctl stop flimcartd 2>/dev/null || true
rm -rf "$target/bin" "$target/lib"
mv "$target.new/bin" "$target.new/lib" "$target"
rmdir "$target.new"
ln -sf /opt/flimcart/bin/flimcartd "$root/usr/local/bin/flimcartd"

install -D -m 644 -t "$root/etc/systemd/system" flimcartd.service flimcart-gadget.service
install -D -m 644 -t "$root/etc/udev/rules.d" 70-flimcart-box.rules
[ -e "$root/etc/flimcart.toml" ] || install -m 644 flimcart.toml "$root/etc/flimcart.toml"

if [ -z "$root" ]; then
  udevadm control --reload
  udevadm trigger --subsystem-match=gpio --subsystem-match=iio
  systemctl daemon-reload
  echo "Edit /etc/flimcart.toml, then run: systemctl enable --now flimcartd"
fi
