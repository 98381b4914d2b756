# A real camera and box in place of the simulator. Copy .env.example to .env to use it.

# A project of its own has its own volumes, so a run that was started on the simulator cannot move a real car.
name: neuroslot-track

# `devices:` is fixed when a container is created, and would lose a device that is plugged in again. So /dev is
# mounted, and the rules say which kinds of device may be opened.
services:
  simulator:
    profiles: [simulator]

  vision:
    command:
      [neuroslot, vision, --port, "50051", --metrics-port, "9101", --camera, "${NEUROSLOT_CAMERA:?name the camera in .env}"]
    volumes: ["/dev:/dev"]
    device_cgroup_rules: ["c 81:* rw"] # video
    group_add: ["${VIDEO_GID:-44}"]

  controller:
    command: [neuroslot, controller, --port, "50052", --metrics-port, "9102", --box, "${NEUROSLOT_BOX:-pololu-usb}"]
    volumes: ["/dev:/dev"]
    device_cgroup_rules: ["c 189:* rw", "c 166:* rw", "c 188:* rw"] # USB, ttyACM, ttyUSB
    group_add: ["${DIALOUT_GID:-20}"]

  registry:
    command: [neuroslot, registry, --port, "8000"]
    environment:
      NEUROSLOT_START: "false"
