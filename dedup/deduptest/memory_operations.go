package deduptest

import (
	"bytes"
	"cmp"
	"context"
	"slices"

	"github.com/oncemill/oncemill/internal/letters"
)

// This file has memory's [letters.Logbook].

func (m *memory) operation(id string) *letters.Operation {
	if i := slices.IndexFunc(m.operations, func(o letters.Operation) bool { return o.ID == id }); i >= 0 {
		return &m.operations[i]
	}
	return nil
}

func (m *memory) Begin(ctx context.Context, o letters.Operation) (isNew bool, err error) {
	err = m.step(ctx, func() {
		m.operations = slices.DeleteFunc(m.operations, func(o letters.Operation) bool { return expired(o.ReportedAt.Add(letters.Retention)) })
		if isNew = m.operation(o.ID) == nil; isNew {
			m.operations = slices.Insert(m.operations, 0, letters.Operation{
				ID: o.ID, Report: bytes.Clone(o.Report), Subjects: bytes.Clone(o.Subjects), StartedAt: now(), ReportedAt: now(),
			})
		}
	})
	return isNew, err
}

func (m *memory) Report(ctx context.Context, id string, report []byte, ended bool) (stopBy string, err error) {
	err = m.step(ctx, func() {
		if o := m.operation(id); o != nil {
			if o.Report, o.ReportedAt, stopBy = bytes.Clone(report), now(), o.StopBy; ended {
				o.Ended, o.Subjects = true, nil
			}
		}
	})
	return stopBy, err
}

func (m *memory) AskToStop(ctx context.Context, id, actor string) error {
	return m.step(ctx, func() {
		if o := m.operation(id); o != nil && !o.Ended {
			o.StopBy = cmp.Or(o.StopBy, actor)
		}
	})
}

func briefOperation(o letters.Operation) letters.Operation {
	o.Report, o.Subjects, o.Lapsed = bytes.Clone(o.Report), nil, !o.Ended && expired(o.ReportedAt.Add(letters.HeartbeatLife))
	return o
}

func (m *memory) Operation(ctx context.Context, id string) (o letters.Operation, err error) {
	err = m.step(ctx, func() {
		if kept := m.operation(id); kept != nil {
			if o = briefOperation(*kept); o.Lapsed {
				o.Subjects = bytes.Clone(kept.Subjects)
			}
		}
	})
	return o, err
}

func (m *memory) Operations(ctx context.Context) (all []letters.Operation, err error) {
	err = m.step(ctx, func() {
		for _, o := range m.operations[:min(len(m.operations), letters.OperationsPage)] {
			all = append(all, briefOperation(o))
		}
	})
	return all, err
}
