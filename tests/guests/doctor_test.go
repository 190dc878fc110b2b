package guests

import (
	"strings"
	"testing"
)

func TestDoctorChecksTheServer(t *testing.T) {
	p := newProject(t, nil)
	for _, guests := range []string{"", "web = {}"} {
		p.write(usual, guests)
		says(t, p.CLI("doctor").OK(), "server proxmox", "certificate proxmox", "token proxmox")
	}
	delete(p.Env, "PROXMOX_VE_INSECURE")
	o := p.CLI("doctor")
	says(t, o, "certificate proxmox", "--fingerprint")
	if told := strings.Count(o.Stdout, "not trusted"); o.Code != 1 || told > 2 {
		t.Errorf("want exit code 1, and the cause told once for the server and once for the guest: %v", o)
	}
}
