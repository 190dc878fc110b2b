package addr

// InnermostKey returns i's own key, or else that of the nearest repeated module around it, or the zero Key.
func (i Instance) InnermostKey() Key {
	key := i.Key
	for n := len(i.Module) - 1; n >= 0 && key.IsZero(); n-- {
		key = i.Module[n].Key
	}
	return key
}
