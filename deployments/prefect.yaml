# fleetvet's deployments. `fleetvet deploy` registers them with the configuration's schedule.
# `prefect deploy --all --prefect-file deployments/prefect.yaml` registers them as they stand here.
name: fleetvet
pull: []  # workers have fleetvet installed

deployments:
  - name: nightly
    entrypoint: fleetvet.flows.deployed.nightly
    description: Test the idle nodes, judge every node, and propose the next baseline.
    work_pool: {name: fleetvet, work_queue_name: head}
    schedules:
      - {slug: nightly, cron: "0 2 * * *", timezone: UTC}
    concurrency_limit: {limit: 1, collision_strategy: CANCEL_NEW}

  - name: after-change
    entrypoint: fleetvet.flows.deployed.after_change
    description: Test nodes after a change, and answer "return to service" or "keep out".
    work_pool: {name: fleetvet, work_queue_name: head}
    concurrency_limit: {limit: 4, collision_strategy: ENQUEUE}
    # An event with a bad payload then gives a refused run, where it would otherwise give nothing.
    enforce_parameter_schema: false
    triggers:
      - name: fleetvet-node-changed
        type: event
        expect: [fleetvet.node.changed]
        parameters:
          nodes: "{{ (event.payload.nodes | join(',') if event.payload.nodes is sequence and event.payload.nodes is not string else event.payload.nodes | default('', true) | string) }}"
          reason: "{{ (event.payload.reason | default(event.resource.id, true) | string) }}"
          part: "{{ (event.payload.part | default('other', true) | lower) }}"
          depth: "{{ (event.payload.depth | default('standard', true) | lower) }}"
          changed_at: "{{ (event.payload.changed_at | default('', true) | string) }}"

  - name: fabric
    entrypoint: fleetvet.flows.deployed.fabric
    description: Test the network between idle nodes, and name the port, node or switch at fault.
    work_pool: {name: fleetvet, work_queue_name: head}
    concurrency_limit: {limit: 1, collision_strategy: ENQUEUE}

  - name: verify-node
    entrypoint: fleetvet.flows.verify_node.verify_node
    description: One node's test. The other flows send it to that node's queue.
    work_pool: {name: fleetvet, work_queue_name: head}
