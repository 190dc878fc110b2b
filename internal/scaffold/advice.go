package scaffold

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

const (
	exampleGuest   = "web1"
	exampleAddress = "192.0.2.11/24"
	exampleGateway = "192.0.2.1"
)

// example returns an entry that makes a guest that Ansible can log in to. A VM gets a static address,
// since only a guest agent could tell one from DHCP, and the usual cloud images have none.
func (s *setup) example() string {
	if s.source.container {
		return exampleGuest + ` = { type = "container" }`
	}
	var parts []string
	address, known := s.network.exampleAddress()
	switch {
	case known:
		parts = append(parts, "ipv4 = "+hclString(address.String()))
	case s.defaults.Gateway != "":
		parts = append(parts, "ipv4 = "+hclString(exampleAddress))
	default:
		parts = append(parts, "ipv4 = "+hclString(exampleAddress), "gateway = "+hclString(exampleGateway))
	}
	if s.source.image == "" && s.source.template == 0 {
		parts = append(parts, "image = "+hclString(s.exampleSource().image))
	}
	return exampleGuest + " = { " + strings.Join(parts, ", ") + " }"
}

func (s *setup) result(files []file) *Result {
	r := &Result{
		Dir: s.Dir, Endpoint: s.endpoint.String(), Fingerprint: s.trust.Fingerprint,
		Defaults: s.defaults, Example: s.example(), Advice: s.advice(),
	}
	for _, f := range files {
		r.Files = append(r.Files, f.path)
	}
	slices.Sort(r.Files)
	if dir := filepath.Clean(s.Dir); strings.HasPrefix(dir, "-") {
		r.Next = append(r.Next, "cd "+shellWord("./"+dir))
	} else if dir != "." {
		r.Next = append(r.Next, "cd "+shellWord(dir))
	}
	r.Next = append(r.Next, ". ./"+secretsFile, "ansible-playbook -i "+projectFile+" "+playbookFile)
	return r
}

// advice is the closing words, a line each.
func (s *setup) advice() []string {
	holds := "the state's passphrase"
	if s.token.typed {
		holds = "the token and " + holds
	}
	lines := []string{fmt.Sprintf("%s holds %s. Git ignores it, so keep a copy.", secretsFile, holds)}
	if !s.token.typed {
		lines = append(lines, "The token is written nowhere: keep "+tokenVariable+" set.")
	}
	if identity := s.identityFile(); identity != "" && !plainPath.MatchString(identity) {
		lines = append(lines, "ssh does not try your key unasked: run ssh-add "+shellWord(printable(identity)))
	}
	lines = append(lines, "", "For a first guest, uncomment this line in "+printable(filepath.Join(s.Dir, tfvarsFile))+":")
	lines = append(lines, "  "+s.example())
	if s.source.container {
		return lines
	}
	bridge := printable(s.defaults.Bridge)
	_, known := s.network.exampleAddress()
	switch {
	case known && s.defaults.Gateway == "":
		lines = append(lines, "Make sure that the address is free on "+bridge+", and add its gateway if it has one.")
	case known || s.defaults.Gateway != "":
		lines = append(lines, "Make sure that the address is a free one on "+bridge+".")
	default:
		lines = append(lines, "Put in a free address on "+bridge+", and that network's gateway.")
	}
	return append(lines, "DHCP needs qemu-guest-agent in the image, and Debian's and Ubuntu's cloud images have none.")
}
