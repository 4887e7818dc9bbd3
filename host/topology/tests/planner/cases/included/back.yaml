include: ../include-cycle.yaml
