package doctor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/eval"
	"fleet.vms/internal/tofu/schema"
)

// The privileges without which no plan can be made, and no VM.
var (
	privilegesToPlan   = []string{"VM.Audit", "Datastore.Audit"}
	privilegesToCreate = []string{
		"VM.Allocate", "VM.PowerMgmt", "VM.Config.Disk", "VM.Config.Options", "Datastore.AllocateSpace",
	}
)

// examineServers checks every instance of the Proxmox providers at once. A nil block is a provider that did not start.
func (p examiner) examineServers(ctx context.Context, blocks map[addr.Provider]*schema.Block) []Finding {
	if p.Static == nil || slices.Contains(slices.Collect(maps.Values(blocks)), nil) {
		return []Finding{finding("servers", Unchecked, "needs the variables and the provider")}
	}
	p.Log.Doing("checking the servers")
	instances, err := p.providerInstances()
	instances = slices.DeleteFunc(instances, func(i *eval.Provider) bool { return blocks[i.Addr.Provider] == nil })
	findings := make([][]Finding, len(instances))
	var all sync.WaitGroup
	for n, instance := range instances {
		all.Go(func() { findings[n] = p.examineServer(ctx, instance, blocks[instance.Addr.Provider]) })
	}
	all.Wait()
	return append(found("servers", Faulty, fault.All(err)), slices.Concat(findings...)...)
}

// providerInstances returns those that a resource uses, and every key of the
// root's for_each blocks, since a server may have no VM yet. Where only a plan
// can tell the resources, as in a project of init, it takes all the root's blocks.
func (p examiner) providerInstances() ([]*eval.Provider, error) {
	var faults fault.List
	byAddress := map[string]*eval.Provider{}
	add := func(instance *eval.Provider, err error) {
		faults.Add(err)
		if instance != nil {
			byAddress[instance.Addr.String()] = instance
		}
	}
	resources, unexpanded := p.Static.Find(addr.Target{})
	for _, resource := range resources {
		add(resource.Provider())
	}
	for _, block := range p.Config.Root.Providers {
		if block.ForEach == nil {
			if unexpanded != nil {
				add(p.Static.Provider(addr.ProviderConfig{Provider: block.Source, Alias: block.Alias}))
			}
			continue
		}
		each, err := p.Static.Value(block.ForEach)
		faults.Add(err)
		each, _ = each.UnmarkDeep()
		if err != nil || !each.IsKnown() || each.IsNull() || !each.CanIterateElements() {
			continue
		}
		for name := range each.Elements() {
			if key, err := addr.KeyOf(name); err == nil {
				add(p.Static.Provider(addr.ProviderConfig{Provider: block.Source, Alias: block.Alias, Key: key}))
			}
		}
	}
	var instances []*eval.Provider
	for _, address := range slices.Sorted(maps.Keys(byAddress)) {
		instances = append(instances, byAddress[address])
	}
	return instances, faults.Err()
}

func serverName(a addr.ProviderConfig) string {
	if key, ok := a.Key.AsString(); ok {
		return key
	}
	if a.Alias != "" {
		return a.Alias
	}
	return a.Provider.Type
}

func (p examiner) examineServer(ctx context.Context, instance *eval.Provider, block *schema.Block) []Finding {
	name := serverName(instance.Addr)
	server, certificate, token := "server "+name, "certificate "+name, "token "+name
	settings, err := instance.Settings(block)
	if err != nil {
		return found(server, Faulty, fault.All(err))
	}
	p.Secrets.LearnSettings(settings)
	p.Masker.Add(proxmox.Secrets(settings)...)
	if !settings.IsWhollyKnown() {
		return []Finding{finding(server, Unchecked, "its settings come from a resource")}
	}
	client, err := p.Gateway.Connect(settings)
	if err != nil {
		return found(server, Faulty, fault.All(err))
	}
	version, err := client.Version(ctx)
	findings := []Finding{
		finding(server, Healthy, "%s answers", client.Endpoint()), examineCertificate(certificate, client, err),
	}
	switch {
	case findings[1].Status == Faulty:
		return append(findings, finding(token, Unchecked, "needs the certificate"))
	case proxmox.IsBadLogin(err):
		return append(findings, finding(token, Faulty, "Proxmox refuses it").
			then("Check its name and secret, and that it has not expired."))
	case err != nil:
		return []Finding{
			finding(server, Faulty, "%v", err).then("Check the endpoint, the network and that Proxmox is up."),
			finding(certificate, Unchecked, "needs the server"), finding(token, Unchecked, "needs the server"),
		}
	}
	findings[0].Detail += " as Proxmox VE " + version
	return slices.Concat(findings, []Finding{examineToken(ctx, token, client)}, examineNodes(ctx, server, client))
}

// examineCertificate judges the certificate that a call has met, which ended with err. It always gives the fingerprint.
func examineCertificate(check string, client *proxmox.Client, err error) Finding {
	const pin = "Compare that fingerprint with the one that Proxmox shows under the node's System > Certificates, " +
		"and put it in vms_fingerprints, or give --fingerprint %s=%s."
	fingerprint, host := client.Fingerprint(), strings.TrimPrefix(client.Endpoint(), "https://")
	if untrusted, ok := errors.AsType[*proxmox.Untrusted](err); ok {
		return finding(check, Faulty, "%v", untrusted).then(fmt.Sprintf(pin, host, fingerprint))
	}
	switch client.Trust() {
	case proxmox.Unverified:
		return finding(check, Doubtful, "not checked, since insecure is set; it has the fingerprint %s", fingerprint).
			then(fmt.Sprintf(pin, host, fingerprint))
	case proxmox.ByFingerprint:
		return finding(check, Healthy, "trusted by its fingerprint %s", fingerprint)
	}
	return finding(check, Healthy, "trusted; it has the fingerprint %s", fingerprint)
}

func examineToken(ctx context.Context, check string, client *proxmox.Client) Finding {
	grants, err := client.Grants(ctx)
	if err != nil {
		return finding(check, Doubtful, "accepted, but its privileges can't be read: %v", err).
			then("Make a plan, which tells what it lacks.")
	}
	granted := map[string]bool{}
	for _, privileges := range grants {
		maps.Copy(granted, privileges)
	}
	lacking := func(wanted []string) string {
		missing := slices.DeleteFunc(slices.Clone(wanted), func(name string) bool {
			_, has := granted[name]
			return has
		})
		return strings.Join(missing, ", ")
	}
	const next = "Grant that to the token, and to its user if the token is privilege-separated."
	if names := lacking(privilegesToPlan); names != "" {
		return finding(check, Faulty, "accepted, but it lacks %s", names).then(next)
	}
	if names := lacking(privilegesToCreate); names != "" {
		return finding(check, Doubtful, "can plan, but to make a VM it lacks %s", names).then(next)
	}
	return finding(check, Healthy, "accepted")
}

func examineNodes(ctx context.Context, check string, client *proxmox.Client) []Finding {
	nodes, err := client.Nodes(ctx)
	findings := found(check, Doubtful, fault.All(err))
	for _, node := range nodes {
		if node.Status != "online" {
			f := finding(check, Doubtful, "node %s is %s", node.Name, node.Status)
			findings = append(findings, f.then("Bring it back: until then the hosts on it fail."))
		}
	}
	return findings
}
