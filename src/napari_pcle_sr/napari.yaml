name: napari-pcle-sr
# The same as the name: napari's menu knows a dock by this, and scripts by the name.
display_name: napari-pcle-sr
categories: [Image Processing, IO, Measurement, Simulation, Visualization]
contributions:
  commands:
    - id: napari-pcle-sr.reconstruct
      title: Reconstruct and compare
      python_name: napari_pcle_sr.ui.docks.reconstruct.dock:ReconstructDock
    - id: napari-pcle-sr.live
      title: Reconstruct live from a camera
      python_name: napari_pcle_sr.ui.docks.live.dock:LiveDock
    - id: napari-pcle-sr.review
      title: Review clips, and mark findings
      python_name: napari_pcle_sr.ui.docks.review.dock:ReviewDock
    - id: napari-pcle-sr.traces
      title: Measure intensity over time
      python_name: napari_pcle_sr.ui.docks.traces:TracesDock
    - id: napari-pcle-sr.calibrate
      title: Calibrate a fibre bundle
      python_name: napari_pcle_sr.ui.docks.calibrate:CalibrateDock
    - id: napari-pcle-sr.simulate
      title: Simulate a fibre probe
      python_name: napari_pcle_sr.ui.docks.simulate:SimulateDock
    - id: napari-pcle-sr.train
      title: Train a method
      python_name: napari_pcle_sr.ui.docks.train:TrainDock
    - id: napari-pcle-sr.study
      title: Run a blinded reader study
      python_name: napari_pcle_sr.ui.docks.study.dock:StudyDock
    - id: napari-pcle-sr.read
      title: Open a recording
      python_name: napari_pcle_sr.ui.contributions:get_reader
    - id: napari-pcle-sr.write
      title: Save a recording
      python_name: napari_pcle_sr.ui.contributions:write_image
    - id: napari-pcle-sr.sample_signals
      title: Sample of fibre signals
      python_name: napari_pcle_sr.ui.contributions:load_signals_sample
    - id: napari-pcle-sr.sample_raw
      title: Sample of raw bundle frames
      python_name: napari_pcle_sr.ui.contributions:load_raw_sample
    - id: napari-pcle-sr.sample_flat
      title: Sample flat field
      python_name: napari_pcle_sr.ui.contributions:load_flat_sample
    - id: napari-pcle-sr.sample_capsule
      title: Sample capsule clip
      python_name: napari_pcle_sr.ui.contributions:load_capsule_sample
  widgets:
    - {command: napari-pcle-sr.reconstruct, display_name: Reconstruct, tabify: true}
    - {command: napari-pcle-sr.live, display_name: Live, tabify: true}
    - {command: napari-pcle-sr.review, display_name: Review, tabify: true}
    - {command: napari-pcle-sr.traces, display_name: Traces, tabify: true}
    - {command: napari-pcle-sr.calibrate, display_name: Calibrate, tabify: true}
    - {command: napari-pcle-sr.simulate, display_name: Simulate, tabify: true}
    - {command: napari-pcle-sr.train, display_name: Train, tabify: true}
    - {command: napari-pcle-sr.study, display_name: Reader study, tabify: true}
  readers:
    # Not images, tables or directories: napari would ask which reader to use for every one.
    - command: napari-pcle-sr.read
      filename_patterns:
        ["*.pcle", "*.npz", "*.mat", "*.mkt", "*.dcm", "*.dicom", "*.mp4", "*.m4v", "*.mov",
         "*.3gp", "*.avi", "*.mkv", "*.webm", "*.ogv", "*.flv", "*.wmv", "*.asf", "*.mpg", "*.mpeg",
         "*.vob", "*.ts", "*.mts", "*.m2ts", "*.m2t", "*.mxf", "*.m2v", "*.h264", "*.hevc",
         "*.mjpeg", "*.mjpg", "*.y4m", "*.pclelive"]
  writers:
    - command: napari-pcle-sr.write
      display_name: Recording, frame by frame
      layer_types: [image]
      filename_extensions: [.tif, .tiff, .mp4]
  sample_data:
    - {command: napari-pcle-sr.sample_signals, key: signals, display_name: Fibre signals}
    - {command: napari-pcle-sr.sample_raw, key: raw, display_name: Raw bundle frames}
    - {command: napari-pcle-sr.sample_flat, key: flat, display_name: Flat field}
    - {command: napari-pcle-sr.sample_capsule, key: capsule, display_name: Capsule clip}
  menus:
    napari/layers/filter:
      - command: napari-pcle-sr.reconstruct
      - command: napari-pcle-sr.simulate
    napari/layers/measure:
      - command: napari-pcle-sr.traces
      - command: napari-pcle-sr.calibrate
      - command: napari-pcle-sr.study
