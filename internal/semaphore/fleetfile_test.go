package semaphore

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
)

func TestInitTakesItsSettingsFromTheFleetsFile(t *testing.T) {
	const (
		head      = "plugin: fleet.vms.fleet\n"
		encrypted = "terraform {\n  encryption {}\n}\n"
		onS3      = `terraform {
  backend "s3" {}
}
variable "api_token" { sensitive = true }
module "far" { source = "example.com/some/module/proxmox" }`
	)
	for name, c := range map[string]struct{ settings, main, want, warning string }{
		"as init writes it": {
			head + "config_dir: opentofu\nvar_file: none", encrypted,
			"fleet-vms.yml blank [TF_ENCRYPTION PROXMOX_VE_API_TOKEN]", "state migrate --to pg",
		},
		"migrated": {
			head + "config_dir: opentofu\nbackend: pg\nlast: sem01, db\nrequired_env: [PG_CONN_STR, MORE]", encrypted,
			"fleet-vms.yml [] [TF_ENCRYPTION PROXMOX_VE_API_TOKEN PG_CONN_STR MORE]", "",
		},
		"declared backend": {
			head + "config_dir: opentofu\nlast: '{{ groups.db }}'", onS3,
			"fleet-vms.yml [] [TF_VAR_api_token AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY]", "",
		},
		"starter": {
			head + "starter: true\nvar_file: ../prod.tfvars", "",
			"fleet-vms.yml blank [TF_ENCRYPTION TF_VAR_server_api_tokens PG_CONN_STR]", "outside the repo",
		},
		"a playbook": {"- hosts: all", "", " blank [TF_ENCRYPTION TF_VAR_server_api_tokens PG_CONN_STR]", ""},
	} {
		t.Run(name, func(t *testing.T) {
			repo := t.TempDir()
			write(t, filepath.Join(repo, "fleet-vms.yml"), c.settings)
			write(t, filepath.Join(repo, "opentofu/main.tf"), c.main)
			warned := ""
			_, err := Init(InitOptions{
				Dir: repo, PlaybookDir: ".", Tarball: "https://example.com/fleet-vms-1.2.3.tar.gz",
				Warn: func(texts ...string) { warned += strings.Join(texts, "\n") },
			})
			if err != nil {
				t.Fatal(err)
			}
			f, _ := Load(filepath.Join(repo, FileName)) // It still has blanks.
			vm := fmt.Sprint(f.SemaphoreVM)
			if f.SemaphoreVM == nil {
				vm = "blank"
			}
			if got := fmt.Sprint(f.Inventory.Path, " ", vm, " ", f.Secrets); got != c.want {
				t.Errorf("got %s, want %s", got, c.want)
			}
			if !strings.Contains(warned, c.warning) || (warned == "") != (c.warning == "") {
				t.Errorf("got the warning %q, want %q", warned, c.warning)
			}
		})
	}
}
