package imports

import (
	"fmt"
	"maps"
	"math"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

var ownVolume = regexp.MustCompile(`^([\w-]+):(?:\d+/)?(?:vm|subvol)-(\d+)-disk-[^,]*`)

var sizePart = regexp.MustCompile(`size=([\d.]+)([KMGT])`)

// gigabytes returns the size of a drive as a request for a new one has it.
func gigabytes(drive string) string {
	size := sizePart.FindStringSubmatch(drive)
	number, _ := strconv.ParseFloat(size[1], 64) // The pattern has seen to it.
	return strconv.FormatFloat(math.Ldexp(number, 10*(strings.Index("KMGT", size[2])-2)), 'f', -1, 64)
}

// addCluster makes the running guests of testdata/cluster.conf, or those with some VMIDs,
// and limits the token as the manual does.
// Each has the options just as they are written there, but for the numbers in its own volumes' names.
func (r *rig) addCluster(vmids ...int) {
	r.t.Helper()
	r.Sim.SetToken(r.Sim.Token(), testkit.DocumentedACL(r.t))
	text, err := os.ReadFile("testdata/cluster.conf")
	if err != nil {
		r.t.Fatal(err)
	}
	for section := range strings.SplitSeq(strings.TrimSpace(string(text)), "\n\n") {
		g, raw := pvesim.Guest{Config: options{}}, options{}
		head, lines, _ := strings.Cut(section, "\n")
		if _, err := fmt.Sscanf(head, "[%s %d]", &g.Type, &g.VMID); err != nil {
			r.t.Fatal(err)
		}
		if len(vmids) > 0 && !slices.Contains(vmids, g.VMID) {
			continue
		}
		for line := range strings.SplitSeq(lines, "\n") {
			key, value, _ := strings.Cut(line, ": ")
			if key == "description" {
				value = strings.ReplaceAll(value, "%0A", "\n")
			}
			raw[key] = value
			if volume, _, _ := strings.Cut(value, ","); strings.Contains(volume, ":iso/") {
				r.Sim.AddFile(volume)
			}
			volume := ownVolume.FindStringSubmatch(value)
			if volume != nil && volume[2] == fmt.Sprint(g.VMID) && !strings.HasPrefix(key, "unused") {
				g.Config[key] = volume[1] + ":" + gigabytes(value)
				if strings.HasPrefix(key, "mp") {
					g.Config[key] += ",mp=/" + key
				}
			}
		}
		r.Sim.AddGuest(g)
		r.Sim.Edit(g.VMID, func(made *pvesim.Guest) {
			for key := range g.Config {
				raw[key] = ownVolume.ReplaceAllString(raw[key], ownVolume.FindString(made.Config[key]))
			}
			delete(made.Config, "boot")
			maps.Copy(made.Config, raw)
		})
		// A linked clone could not start, since its template is not there.
		r.Sim.SetRunning(g.VMID, !strings.Contains(lines, "/base-"))
	}
}
