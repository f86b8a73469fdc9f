#!/bin/sh
# Makes the guest's kernel and initramfs in the present folder, from Debian's packages. It installs nothing.
set -eu

image=$(apt-cache depends linux-image-6.12-amd64 | awk '$1 == "Depends:" { print $2; exit }')
release=${image#linux-image-}
rm -rf root build initramfs ./*.deb
apt-get download -q "$image" "linux-headers-$release" "linux-headers-${release%-amd64}-common" \
    "linux-kbuild-${release%-amd64}" linux-source-6.12
for package in *.deb; do dpkg -x "$package" root; done
[ -e root/lib ] || ln -s usr/lib root/lib

# Debian leaves gpio-sim out, and the interrupt simulator that it needs, which is not written to be a module.
mkdir build
tar -xf root/usr/src/linux-source-6.12.tar.xz -C build --wildcards --transform 's|.*/||' \
    '*/drivers/gpio/gpio-sim.c' '*/drivers/gpio/gpiolib.h' '*/kernel/irq/irq_sim.c'
sed -i 's/handle_simple_irq(irq_to_desc(irqnum))/generic_handle_irq(irqnum)/' build/irq_sim.c
echo 'MODULE_LICENSE("GPL");' >>build/irq_sim.c
echo 'obj-m := gpio-sim.o irq_sim.o' >build/Kbuild
headers=$PWD/root/usr/src/linux-headers-$release
sed -i "s|include /usr/src|include $PWD/root/usr/src|" "$headers/Makefile"
make -s -C "$headers" M="$PWD/build" CONFIG_DEBUG_INFO_BTF_MODULES= modules
mkdir "root/lib/modules/$release/extra"
cp build/*.ko "root/lib/modules/$release/extra"
depmod -b root "$release"

mkdir -p initramfs/bin initramfs/modules
cp "$(command -v busybox)" initramfs/bin/busybox
modprobe -d root -S "$release" --show-depends -a virtio_pci 9pnet_virtio 9p overlay |
    awk '$1 == "insmod" && !seen[$2]++ { print $2 }' | while read -r module; do
    name=$(basename "$module" .xz)
    xz -dcf "$module" >"initramfs/modules/$name"
    echo "$name" >>initramfs/modules/order
done
cp "root/boot/vmlinuz-$release" vmlinuz
rm -rf root/usr/src ./*.deb
touch prepared
