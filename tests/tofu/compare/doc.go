// Package compare holds the product to the real tofu: function by function,
// scenario by scenario, and on generated configurations. The format of a
// scenario is described in testdata/README.md.
//
// docs/language.md has the deliberate differences from tofu that a user must know. These are the minor ones.
//
// In loading:
//   - required_version is met if any OpenTofu from 1.6 to 1.12 meets it. If none does, the run stops for a .tofu file.
//     A .tf file only gets a warning, since it may be written for Terraform.
//   - A fetched module with no .tf file is an error, because an empty module would destroy all that it had.
//   - A key that appears twice in a tfvars file gets a warning.
//
// In a targeted run:
//   - Blocks that the run does not need are checked for references and cycles, but not against the provider's schema.
//   - check blocks are evaluated, moved blocks outside the targets are accepted, and the stored outputs that
//     can't be computed are kept.
//   - The run stops if it would leave out a resource whose type a moved block changes, and must be made once
//     for all its instances.
//   - A targeted block with no instances plans nothing that it depends on, and stores no output: it matches nothing.
//   - If one target is an instance and another needs its whole block, the block is planned.
//   - The whole plan is applied. tofu may skip what a target depends on, and leave deposed objects.
//   - An instance that is not made is null in the result's outputs, so that every host gets its facts.
//   - An output that reads a block outside the run may be stored with an object for a map, or a tuple for a list,
//     since that block's provider is not started.
//
// In the state:
//   - It is saved only if a resource or an output has changed.
//   - An unchanged object stays as stored, retired attributes and the host registry.terraform.io included.
//   - check_results are not written anew, since nothing reads them. No identity is added: tofu's next refresh does.
//   - An inherited create_before_destroy is stored at once and kept, so the order of a later destroy does not
//     depend on which run came last.
//   - We choose a new VM's SMBIOS UUID, as proof that it is ours, so smbios1 in Proxmox also has base64=1.
//
// In a plan:
//   - A replace makes what the new guest needs before it destroys the old one.
//   - An existing guest is not planned while its provider's settings are unknown. What they depend on is applied first.
//   - Secrets are also masked where a provider copies them, and in the errors of functions and commands.
//   - Adding count moves an object to index 0 even if a moved block names its resource. tofu destroys it.
//   - An ignored argument that has become sensitive is hidden in a replacement, whose new object holds the secret.
//   - Two replaced objects that swap their dependency are destroyed in the old order and created in the new.
//     tofu finds a cycle.
//   - replace_triggered_by for a resource with no instances triggers nothing. tofu fails.
//   - An unknown dynamic block over an attribute is unknown, since its length is. tofu plans one element.
//   - A module with no outputs has the same instances in the apply as in the plan.
//   - A change is planned again in the apply only if something was unknown or a dependency changed.
//   - Only provisioners that will run are checked, and already in the plan, so that a slip taints nothing.
//   - A check's data source is shown only if it must wait, and is read again only after changes.
//
// In evaluation:
//   - As in 1.11, x == null is sensitive if x holds a secret, and a deprecated attribute gives no warning.
//   - An ephemeral count is refused, as after 1.11, since it shows the value. A for_each over an ephemeral
//     resource's instances is accepted, since its keys do not.
//   - A function in a provider's schema is called with no settings, so no server need be up.
//   - provider_meta is accepted and not passed on: it serves only a vendor's statistics.
//   - UTF-16 and a byte order mark are read, since editors save such files.
//   - matchkeys with an unknown key is unknown, so that a failed read does not pass for an absent value.
//   - cidrsubnet refuses a negative number. cidrsubnets works at 0.0.0.0, and templatestring on sensitive variables.
package compare
