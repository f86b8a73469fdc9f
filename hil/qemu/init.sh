#!/bin/busybox sh
# The guest's first process: a new system in memory, from the host's /usr and Python, and then systemd.
set -eu
/bin/busybox --install -s /bin
export PATH=/bin:/usr/bin:/usr/sbin
for module in $(cat /modules/order); do insmod "/modules/$module"; done

share() { mkdir -p "$2" && mount -t 9p -o ro,trans=virtio,version=9p2000.L,cache=loose,msize=512000 "$1" "$2"; }
mkdir /new
mount -t tmpfs -o mode=755 tmpfs /new
cd /new
mkdir -p dev etc/systemd/system proc root run sys tmp usr var/tmp .usr/upper .usr/work
for folder in bin lib lib64 sbin; do ln -s "usr/$folder" "$folder"; done
share usr .usr/lower
mount -t overlay -o lowerdir=/new/.usr/lower,upperdir=/new/.usr/upper,workdir=/new/.usr/work overlay usr
for tag in python packages cache; do share "$tag" "opt/$tag"; done
rm -rf usr/lib/modules
ln -s /opt/cache/root/lib/modules usr/lib/modules

echo 'root:x:0:0::/root:/bin/sh' >etc/passwd
echo 'root:x:0:' >etc/group
echo 0123456789abcdef0123456789abcdef >etc/machine-id
for unit in ldconfig systemd-firstboot systemd-hwdb-update systemd-journal-catalog-update; do
    ln -s /dev/null "etc/systemd/system/$unit.service"
done
for library in opt/python/lib/libpython3*.so*; do [ ! -e "$library" ] || ln -s "/$library" usr/lib/; done

# weedctl as a rig has it: in a virtual environment at /opt/weedctl.
chroot . /opt/python/bin/python3 -m venv --without-pip /opt/weedctl
printf '/opt/cache/source\n/opt/packages\n/opt/cache/rpi\n' >"$(echo opt/weedctl/lib/python3*/site-packages)/weedctl.pth"
printf '#!/opt/weedctl/bin/python\nfrom weedctl.cli.main import main\nif __name__ == "__main__": main()\n' \
    >opt/weedctl/bin/weedctl
chmod +x opt/weedctl/bin/weedctl

cat >etc/systemd/system/checks.service <<UNIT
[Unit]
SuccessAction=poweroff-immediate
FailureAction=poweroff-immediate
[Service]
Type=oneshot
WorkingDirectory=/tmp
ExecStart=/opt/weedctl/bin/python -u -m hil.qemu $checks
StandardOutput=tty
StandardError=tty
UNIT
exec switch_root /new /usr/lib/systemd/systemd --unit=checks.service
