//go:build linux

package realnode

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// Fence drops in silence what a pod sends to other pods, as a network policy does.
// The pod is named by its network namespace, as /proc/self/ns/net links to it.
func Fence(namespace string) error {
	links, _ := filepath.Glob("/proc/[0-9]*/ns/net")
	for _, link := range links {
		if target, _ := os.Readlink(link); target != namespace {
			continue
		}
		// The kernel may have no packet filter, so the other pods move behind a router that does not exist.
		const script = `"$0" arp -i eth0 -s 10.88.255.254 02:00:00:00:00:01
			"$0" ip route add ` + Address + `/32 dev eth0
			"$0" ip route add 10.88.0.0/17 via 10.88.255.254`
		busybox := runtimePath("bin/busybox")
		out, err := exec.Command(busybox, "nsenter", "-n"+link, busybox, "sh", "-ec", script, busybox).CombinedOutput()
		if err != nil {
			return fmt.Errorf("fence %s: %w: %s", namespace, err, out)
		}
		return nil
	}
	return fmt.Errorf("no process is in %s", namespace)
}
