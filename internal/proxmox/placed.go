package proxmox

import (
	"context"
	"slices"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/review"
	"fleet.vms/internal/storage/state"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/engine"
	"fleet.vms/internal/tofu/plan"
	"fleet.vms/internal/tofu/provider"
)

// Placed is what a plan needs to know of Place's work.
type Placed struct {
	// State is the one to plan from. It lacks what an earlier run noted for a guest that it then did not make,
	// and the images that no new guest needs.
	State *state.State

	// These go by the names of new guests.
	problems  map[string]error
	downloads map[string]string // the key of its image's download
	free      map[string]string // for one that may go to any node: the volume that it downloads, or ""
}

// downloadKey returns the key of an image's download, or "" for anything else.
func downloadKey(at addr.Instance) string {
	if len(at.Module) > 0 || at.Resource.String() != downloadResource {
		return ""
	}
	key, _ := at.Key.AsString()
	return key
}

// IsOthersImage reports whether pulled is an image that the guest of user is not made from.
func (p Placed) IsOthersImage(user, pulled addr.Instance) bool {
	key := downloadKey(pulled)
	return p.downloads != nil && key != "" && nameOf(user) != "" && p.downloads[nameOf(user)] != key
}

// markChosen marks the guests whose nodes were the run's own choice, and the downloads that follow from that.
func (p Placed) markChosen(items []*review.Item) {
	for _, it := range items {
		_, free := p.free[nameOf(it.Addr)]
		it.Placed = free && it.Guest && it.Action == plan.Create
		if key := downloadKey(it.Addr); key != "" && it.Action != plan.Delete && it.Action != plan.Replace {
			for _, volume := range p.free {
				it.Placed = it.Placed || volume != "" && strings.HasSuffix("/"+key, "/"+volume)
			}
		}
	}
}

// downloaded takes in an image that is in its store already. Its name holds a hash of its URL, so it was left by a run
// that was cut short, or by another project. The provider would delete it first, which the usual token may not.
type downloaded struct{ engine.Direct }

func (downloaded) Find(ctx context.Context, r *engine.Remote, config cty.Value) (provider.Object, string, error) {
	if downloadKey(r.Addr) == "" || !config.IsWhollyKnown() {
		return provider.Object{}, "", nil
	}
	planned, err := r.Plan(ctx, provider.Object{Value: cty.NullVal(config.Type())}, config)
	if err != nil {
		return provider.Object{}, "", err
	}
	file := guest.Of(config)
	id := file.Get("datastore_id").Text() + ":" + file.Get("content_type").Text() + "/" + file.Get("file_name").Text()
	attributes := cty.UnknownAsNull(planned.Value).AsValueMap()
	attributes["id"] = cty.StringVal(id)
	quiet := r.Without(func(*fault.Fault) bool { return true }) // The provider warns of a file that is not there.
	found, err := quiet.Read(ctx, provider.Object{Value: cty.ObjectVal(attributes)})
	if err != nil || found.Value.IsNull() {
		return provider.Object{}, "", err
	}
	return found, id, nil
}

// unplaced fails the origin of each guest that has no node, and with it that guest alone.
// A precondition in the configuration would refuse the whole run.
type unplaced struct {
	engine.Direct
	problems map[string]error
}

func (u unplaced) problem(at addr.Instance) error {
	if !isOrigin(at) {
		return nil
	}
	return u.problems[nameOf(at)]
}

func (u unplaced) Refresh(ctx context.Context, r *engine.Remote, stored provider.Object) (provider.Object, error) {
	if err := u.problem(r.Addr); err != nil {
		return stored, err
	}
	return u.Direct.Refresh(ctx, r, stored)
}

func (u unplaced) Find(_ context.Context, r *engine.Remote, _ cty.Value) (provider.Object, string, error) {
	return provider.Object{}, "", u.problem(r.Addr)
}

// setOriginsAside keeps the origin of a guest out of what is told, where that guest changes or fails as well.
func setOriginsAside(r *review.Review) {
	changing, failing := map[string]bool{}, map[string]bool{}
	for _, f := range r.Failures {
		if at := f.Addr.Instance(); guest.Is(at.Resource) {
			failing[nameOf(at)] = true
		}
	}
	r.Failures = slices.DeleteFunc(r.Failures, func(f plan.Failure) bool {
		return isOrigin(f.Addr.Instance()) && failing[nameOf(f.Addr.Instance())]
	})
	for _, it := range r.Items {
		if it.Guest && it.Changes() {
			changing[nameOf(it.Addr)] = true
		}
	}
	for _, it := range r.Items {
		name := nameOf(it.Addr)
		it.Aside = isOrigin(it.Addr) && (changing[name] || failing[name] && it.Action == plan.Create)
		if isOrigin(it.Addr) && !it.Aside && it.Action == plan.Create {
			// Its guest was adopted. Under that guest's name, a create would read as a second guest.
			it.Impact, it.Reasons, it.Differences = review.ImpactLive, []review.Reason{{Kind: review.RecordOnly}}, nil
		}
	}
}

func isOrigin(at addr.Instance) bool {
	return nameOf(at) != "" && at.Resource.String() == originResource
}
