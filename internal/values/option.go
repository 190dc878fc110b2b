package values

import (
	"fmt"
	"time"

	"fleet.vms/internal/request"
	"fleet.vms/internal/rules"
)

// Into returns a function that reads a value with read and stores it in field.
func Into[T any](field *T, read func(any) (T, error)) func(any) error {
	return func(value any) (err error) {
		*field, err = read(value)
		return err
	}
}

// Reader returns what reads a value into o's field.
func Reader(o request.Option) func(any) error {
	switch field := o.Field.(type) {
	case nil:
		return func(any) error { return nil }
	case *string:
		if o.Choices != nil {
			return Into(field, oneOf(o.Choices...))
		}
		return Into(field, Text)
	case *bool:
		if o.Negated {
			return Into(field, opposite)
		}
		return Into(field, Bool)
	case *int:
		return Into(field, count)
	case *time.Duration:
		return Into(field, duration)
	case *[]string:
		if o.HoldsURLs {
			return Into(field, uncutList)
		}
		return Into(field, List)
	case *map[string]string:
		return Into(field, textMapping)
	case *map[string][]string:
		return Into(field, listMapping)
	case *map[string]any:
		return Into(field, Mapping)
	case *[]rules.Rule:
		return Into(field, Rules)
	case *request.BackendConfig:
		return Into(field, backendConfig)
	}
	panic(fmt.Sprintf("the option %s is a %T, which has no reader", o.Name, o.Field))
}
