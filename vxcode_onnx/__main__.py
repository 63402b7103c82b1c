from vxcode_onnx.cli import main

main()
